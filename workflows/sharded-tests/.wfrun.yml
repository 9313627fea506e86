# Stand-ins, so that the pipeline runs on any machine.
devices:
  xpu: { ids: [0, 1] }

# What the YAML twin's runner group means here.
runners:
  accelerators: { kind: xpu, missing: skip }
