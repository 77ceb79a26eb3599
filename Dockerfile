FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry cargo build --release --locked
# The image holds the program and the C libraries that it links, and nothing else.
# /manager is the name under which the Deployment of OpenKruise's controller starts it.
RUN mkdir root && cp target/release/sandkeeper root/ && ln -s sandkeeper root/manager \
 && ldd root/sandkeeper | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory=root

FROM scratch
COPY --from=build /src/root/ /
USER 65532:65532
EXPOSE 8081 8443 9443
ENTRYPOINT ["/sandkeeper"]
CMD ["serve"]
