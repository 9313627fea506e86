# A stand-in, so that the pipeline runs on any machine.
devices:
  npu: { ids: [simulator] }

# Past this, the console shows only the end of a step. The stored log is whole.
log-limit: 200
