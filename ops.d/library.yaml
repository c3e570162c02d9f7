version: 1
ops: []
