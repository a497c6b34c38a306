# Copy this to .github/workflows/, and set the repository variable PTXGEN_REPOSITORY to the
# owner/name that you get ptxgen from.
name: ptx-lint
on: [push, pull_request]

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          path: project
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.PTXGEN_REPOSITORY }}
          path: ptxgen
      - name: Build ptx-lint
        run: |
          make -C ptxgen configure
          cmake --build ptxgen/build --parallel "$(nproc)" --target ptx_lint
      # If your PTX is not checked in, generate it here: nvcc -ptx -lineinfo ...
      - name: Lint
        working-directory: project
        run: ../ptxgen/build/bin/ptx-lint --format github --werror .
