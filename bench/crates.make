# Compiles those of Debian's Rust crates that need no other, into the directory OUT.

REGISTRY := /usr/share/cargo/registry
CRATES := adler base64 bitflags either fnv hex itoa scopeguard semver smallvec unicode-width

all: $(CRATES)

$(CRATES):
	@/usr/bin/rustc -O --cap-lints allow --crate-type lib --crate-name $(subst -,_,$@) \
		--cfg 'feature="std"' --cfg 'feature="alloc"' --out-dir $(OUT) \
		--edition $(or $(shell sed -n 's/^edition = "\(.*\)"/\1/p' $(REGISTRY)/$@-[0-9]*/Cargo.toml),2015) \
		$(wildcard $(addprefix $(REGISTRY)/$@-[0-9]*/,src/lib.rs lib.rs))
