- id: servedebug-diff
  name: model signature is compatible
  description: Fails when a model's export breaks its committed snapshot. Pass both as args.
  entry: servedebug diff
  language: python
  pass_filenames: false
  always_run: true
- id: servedebug-check
  name: sample requests fit the model
  description: Checks request files. Pass --spec as args, and select them with files.
  entry: servedebug check --quiet
  language: python
  types: [json]
  require_serial: true
- id: servedebug-lint
  name: models will load
  description: Lints the Triton model around each changed config.pbtxt, excusing absent weights.
  entry: servedebug lint --quiet --no-weights
  language: python
  files: (^|/)config\.pbtxt$
  require_serial: true
