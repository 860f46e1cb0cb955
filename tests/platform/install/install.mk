# The installs and the packages, tried outside the checkout and in a fresh Debian root.

.PHONY: check-install check-boot deps-install

deps-install: deps ## install what the packages and `make check-install` need
	@scripts/install-deps tests/platform/install/install.deps

check-install: all | $(filter deps-install,$(MAKECMDGOALS)) ## test installs and packages; as root
	$(PYTEST) --ignore=tests/platform/install/boot tests/platform/install

check-boot: all $(B)/vm/amd64/initrd ## boot Debian with our package enabled, in QEMU; as root
	$(PYTEST) tests/platform/install/boot
