# Runs the image my-job, unchanged, on huge pages. It needs no pool and no privilege.
# The image libhp is the first stage of Dockerfile.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: libhp
      image: libhp
      command: [cp, -R, /opt/libhp/bin, /opt/libhp/lib, /libhp/]
      volumeMounts:
        - {name: libhp, mountPath: /libhp}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  containers:
    - name: train
      image: my-job
      command: [/opt/libhp/bin/hugepagectl, run, --, python, train.py]
      volumeMounts:
        - {name: libhp, mountPath: /opt/libhp, readOnly: true}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  volumes:
    - name: libhp
      emptyDir: {}
