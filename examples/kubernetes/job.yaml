apiVersion: muster.dev/v1
kind: Job
metadata: { name: hello }
spec:
  replicas: 2
  template:
    image: busybox
    command: [sh, -c, 'echo "rank $RANK of $WORLD_SIZE is on $MUSTER_HOST"; exec sleep 600']
    chips: 1
    podTemplate:
      spec:
        containers:
          - volumeMounts: [{ name: shm, mountPath: /dev/shm }]
        volumes: [{ name: shm, emptyDir: { medium: Memory } }]
