# The first needs Rust and a C compiler. The second needs a glibc that is no older, libgcc and root certificates.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY . .
RUN cargo build --locked --release && strip target/release/tidegate

FROM ${RUNTIME_IMAGE}
COPY --from=build /build/target/release/tidegate /usr/local/bin/tidegate
COPY LICENSE /usr/share/doc/tidegate/LICENSE
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/tidegate"]
CMD ["run"]
