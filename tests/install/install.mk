# The installs and the packages, tried outside the checkout and in a fresh Debian root.

.PHONY: check-install deps-install

deps-install: deps ## install what the packages and `make check-install` need
	@scripts/install-deps tests/install/install.deps

check-install: all | $(filter deps-install,$(MAKECMDGOALS)) ## test installs and packages; as root
	$(PYTEST) tests/install
