# Stands in for openEuler's glibc-devel. Its glibc lists hugepageedit under install-bin.
Name:           glibc-devel
Version:        2.34
Release:        1
Summary:        A package that owns hugepageedit
License:        MIT
BuildArch:      noarch

%description
A package that owns hugepageedit.

%install
mkdir -p %{buildroot}%{_bindir}
echo theirs >%{buildroot}%{_bindir}/hugepageedit

%files
%{_bindir}/hugepageedit
