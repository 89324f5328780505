"""The XML inside an XLSX workbook (ECMA-376): formulas, references and edits."""
