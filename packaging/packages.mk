# The source tarball, and the packages that are built from it, all under $(B)/dist.

DIST := libhp-$(VERSION)
TARBALL := $(B)/dist/$(DIST).tar.gz
DEB_WORK := $(B)/dist/deb
RPM_WORK := $(abspath $(B))/dist/rpm

ifneq ($(wildcard .git),)
list_sources := git ls-files -z
SOURCE_TIME = $(shell git log -1 --format=%ct)
else
list_sources := find . \( -path ./build -o -path './$(B)' -o -name __pycache__ \) -prune \
	-o ! -type d -printf '%P\0'
SOURCE_TIME = $(shell stat -c %Y Makefile)
endif

# A package's build must not inherit B, PREFIX or the job server.
fresh_make := env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u B

# The same files give the same bytes.
PACK = tar -I 'gzip -9n' --mtime @$(SOURCE_TIME) --format ustar --owner 0 --group 0 \
	--numeric-owner --mode u+w,go-w,a+rX

.PHONY: source deb rpm

source: ## make a source tarball in build/dist; the same commit gives the same bytes
	@mkdir -p $(B)/dist
	$(list_sources) | LC_ALL=C sort -z | \
		$(PACK) --null -T - -cf $(TARBALL) --transform 's,^,$(DIST)/,S'
	@# The pipeline hides a failure to list the sources.
	@tar -tf $(TARBALL) $(DIST)/Makefile >/dev/null

deb: source ## build the Debian packages in build/dist/deb; needs `make deps-install`
	rm -rf $(DEB_WORK) && mkdir $(DEB_WORK)
	tar -xf $(TARBALL) -C $(DEB_WORK)
	cp -r packaging/debian $(DEB_WORK)/$(DIST)/
	cd $(DEB_WORK)/$(DIST) && $(fresh_make) dpkg-buildpackage --no-sign

# Where rpm is not the package manager, its database knows none of the build dependencies.
rpm: source ## build the RPM packages in build/dist/rpm; needs `make deps-install`
	rm -rf $(RPM_WORK)
	$(fresh_make) rpmbuild -ba --define '_topdir $(RPM_WORK)' \
		--define '_sourcedir $(abspath $(B))/dist' \
		$$(rpm -q rpm >/dev/null 2>&1 || echo --nodeps) packaging/libhp.spec
