name: vecspec
description: Check a batched RL environment or a training loop, and put a summary on the job's page.
branding:
  icon: check-square
  color: green

inputs:
  targets:
    description: >-
      What to check, as `vecspec check` takes it, such as my_env.py:make. Separate several with
      spaces or new lines, and put quotes around one that holds a space.
    required: true
  known-failures:
    description: The path of a known-failures file.
    default: ""
  strict:
    description: Whether SHOULD clauses count, true or false.
    default: "false"
  arguments:
    description: More options of `vecspec check`, such as `--seed 3 --html report.html`.
    default: ""
  working-directory:
    description: The folder to check in. The paths in the other inputs start there.
    default: "."
  install:
    description: Whether to install this release of vecspec into the job's Python, true or false.
    default: "true"

outputs:
  status:
    description: The exit status of the check.
    value: ${{ steps.check.outputs.status }}
  summary:
    description: The path of the Markdown summary, to post as a comment.
    value: ${{ steps.check.outputs.summary }}

runs:
  using: composite
  steps:
    # The inputs travel in the environment, so no shell ever reads them.
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_KNOWN_FAILURES: ${{ inputs.known-failures }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_INSTALL: ${{ inputs.install }}
      run: python "$GITHUB_ACTION_PATH/.github/action.py"
