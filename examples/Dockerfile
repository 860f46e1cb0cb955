# Adds libhp to an image. Put this file beside the tarball for your CPU, and run:
#     docker build --build-arg BASE=my-job -t my-job-huge .
# BASE needs glibc 2.28 or later. If it has an ENTRYPOINT, add that to the last line.
ARG BASE=python:3-slim
ARG TOOLS=busybox

# libhp alone. Its `cp` is for the init container of pod.yaml.
FROM $TOOLS AS libhp
ADD libhp-*-linux-*.tar.gz /opt/

FROM $BASE
COPY --from=libhp /opt/libhp /opt/libhp
ENV PATH=/opt/libhp/bin:$PATH
ENTRYPOINT ["/opt/libhp/bin/hugepagectl", "run", "--"]
