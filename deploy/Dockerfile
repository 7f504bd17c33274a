# From the project's root:
#   docker buildx build --platform linux/amd64,linux/arm64 -f deploy/Dockerfile -t cachex:0.1.0 .
FROM debian:12 AS build
COPY . /cachex
RUN /cachex/scripts/package image

# The program, its libraries and their licenses, and terminals for `cachex top`. There is no shell.
FROM scratch
COPY --from=build /cachex/build/package/image /
LABEL org.opencontainers.image.title=cachex \
      org.opencontainers.image.description="Monitor of last-level cache contention in a cloud VM"
ENV LC_CTYPE=C.UTF-8
USER 65534:65534
EXPOSE 10197
ENTRYPOINT ["/usr/bin/cachex"]
CMD ["agent", "--web.listen-address=:10197"]
