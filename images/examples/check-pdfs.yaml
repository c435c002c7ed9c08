# For .github/workflows/ in a repository that holds PDFs. docs/ci.md explains it.
name: The PDFs are safe to open
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      security-events: write # For the SARIF upload.
      actions: read # The upload also needs this in a private repository.
    steps:
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          cache: false

      # Replace latest with the version that you have reviewed.
      - name: Install lazaret and its parsers
        run: |
          sudo apt-get update
          sudo apt-get install -y gcc libc6-dev pkg-config libseccomp-dev qpdf poppler-utils poppler-data fonts-urw-base35
          go install github.com/lazaret-sandbox/lazaret/cmd/lazaret@latest

      - uses: actions/checkout@v4
        with:
          lfs: true # A Git LFS pointer would be refused as not a PDF.
          persist-credentials: false

      # The reports go outside the checkout, where a pull request cannot supply its own.
      - name: Check every PDF
        run: lazaret check --exclude testdata/ --junit "$RUNNER_TEMP/lazaret.xml" --sarif "$RUNNER_TEMP/lazaret.sarif" .

      # The reports matter most when the check has failed.
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() }}
        with:
          sarif_file: ${{ runner.temp }}/lazaret.sarif
          category: lazaret
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: lazaret-junit
          path: ${{ runner.temp }}/lazaret.xml
