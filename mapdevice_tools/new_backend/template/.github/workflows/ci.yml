# [1 ci]
name: CI
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        # [1 ci until 17 releases]
        torch: ["2.13.*"]
        # [end]
        # [17 releases]
        torch: ["2.13.*", "2.14.*"]
        # [end]
    env:
      # The driver comes with mapdevice. Set this variable of the repository to where pip finds it.
      MAPDEVICE: ${{ vars.MAPDEVICE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "torch==${{ matrix.torch }}" triton pytest expecttest numpy tqdm
      - run: pip install "${MAPDEVICE:?}"
      - run: pip install .
      - run: pytest
