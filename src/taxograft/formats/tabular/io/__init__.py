"""Read and write the rows and headers of CSV, TSV and XLSX files."""
