# Link-time optimisation would leave compiler bytecode in libhp.a.
%global _lto_cflags %{nil}
%global directories PREFIX=%{_prefix} LIBDIR=%{_libdir} DOCDIR=%{_docdir}/%{name}

Name:           libhp
Version:        0.2.0
Release:        1%{?dist}
Summary:        Put the code of large programs on 2 MiB pages
License:        MIT
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make elfutils-libelf-devel inih-devel jansson-devel
Recommends:     libhugetlbfs

%description
libhp moves the code of large programs and libraries to 2 MiB pages. It needs
no relinking and no patched C library, and from Linux 6.1 no root.

On openEuler, glibc-devel owns %{_bindir}/hugepageedit. This package therefore
calls its own libhp-hugepageedit. To have it under the plain name, put
%{_libexecdir}/libhp first in PATH.

%package devel
Summary:        Header and static library for libhp
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description devel
The header, static library and pkg-config file for programs that edit marks or
remap themselves.

%prep
%setup -q

%build
%{?set_build_flags}
%make_build %{directories}

%install
%{?set_build_flags}
%make_install %{directories}
cd %{buildroot}
mv .%{_bindir}/hugepageedit .%{_bindir}/libhp-hugepageedit
mkdir -p .%{_libexecdir}/libhp
ln -sr .%{_bindir}/libhp-hugepageedit .%{_libexecdir}/libhp/hugepageedit
mv .%{_datadir}/bash-completion/completions/hugepageedit \
   .%{_datadir}/bash-completion/completions/libhp-hugepageedit
ln -s hugepageedit.1 .%{_mandir}/man1/libhp-hugepageedit.1
rm .%{_docdir}/%{name}/LICENSE

# After "hugepagectl enable", programs load a copy of the runtime, which an upgrade must renew.
%post
/sbin/ldconfig
%{_bindir}/hugepagectl enable --refresh || :

# On removal, undo what only hugepagectl can undo.
%preun
if [ "$1" = 0 ]; then
    %{_bindir}/hugepagectl disable >/dev/null || :
    if [ -d /run/systemd/system ]; then
        systemctl stop 'libhp-pool@*.service' libhp-prune.timer || :
    fi
    rm -f %{_sysconfdir}/systemd/system/sysinit.target.wants/libhp-pool@*.service \
        %{_sysconfdir}/systemd/system/timers.target.wants/libhp-prune.timer
    if [ -e /run/libhp/reservation.json ]; then
        %{_bindir}/hugepagectl pool release || :
    fi
fi

%postun -p /sbin/ldconfig

%files
%license LICENSE
%{_bindir}/hugepagectl
%{_bindir}/libhp-hugepageedit
%{_libexecdir}/libhp/
%{_libdir}/libhp.so.0
%{_libdir}/libhp-preload.so
%{_prefix}/lib/systemd/system/libhp-*
%{_datadir}/bash-completion/completions/*
%{_datadir}/zsh/site-functions/_libhp
%{_docdir}/%{name}/
%{_mandir}/man1/*
%{_mandir}/man5/*
%{_mandir}/man7/*

%files devel
%{_includedir}/hp.h
%{_libdir}/libhp.a
%{_libdir}/libhp.so
%{_libdir}/pkgconfig/libhp.pc
%{_mandir}/man3/*

%changelog
* Wed Dec 30 2026 Libhp maintainers <maintainers@users.noreply.libhp.example> - 0.2.0-1
- CHANGELOG.md has the upgrade steps.

* Fri Dec 25 2026 Libhp maintainers <maintainers@users.noreply.libhp.example> - 0.1.0-1
- First release.
