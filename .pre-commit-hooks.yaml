- id: taxograft-check
  name: taxograft check
  description: Fail on cycles, dangling parents and other structural errors in a taxonomy.
  entry: taxograft check
  language: python
  # Tables, JSON, YAML and XML are usually not taxonomies, so users select those with `files`.
  files: '(?i)\.(obo|owl|ofn|omn|owx|ttl|rdf)$'
  # What an ontology imports is checked through the ontology, and an id range file has no concepts.
  exclude: '(^|/)(imports|components|mirror)/|-idranges\.owl$'
  require_serial: true
