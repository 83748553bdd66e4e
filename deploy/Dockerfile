# An image with heapwhy and nothing else. Not built with a container engine, and not run on a cluster.
#
#   make && docker build --file deploy/Dockerfile --tag heapwhy .
FROM scratch
COPY build/heapwhy /heapwhy
# Recordings go here, and so do the temporary files of a snapshot: mount a volume on a disk.
WORKDIR /var/lib/heapwhy
ENV TMPDIR=/var/lib/heapwhy
ENTRYPOINT ["/heapwhy"]
