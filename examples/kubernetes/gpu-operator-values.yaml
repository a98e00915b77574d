# Values of the chart for a cluster whose driver and container toolkit come from NVIDIA's GPU Operator.
agent:
  # This runtime adds nvidia-smi and its libraries, from /run/nvidia/driver or from the host's own driver.
  runtimeClassName: nvidia
  # The agent sees every GPU and holds none.
  env: { NVIDIA_VISIBLE_DEVICES: all, NVIDIA_DRIVER_CAPABILITIES: utility }
  # Other nodes lack that runtime.
  nodeSelector: { nvidia.com/gpu.present: 'true' }
