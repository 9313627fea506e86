# Stand-ins, so that the pipeline runs on any machine.
devices:
  tpu: { ids: [0, 1, 2, 3] }
