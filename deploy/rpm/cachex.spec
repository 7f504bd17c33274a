# scripts/package defines `version`, and `tree`: the files, with the libraries bundled.
Name: cachex
Version: %{version}
Release: 1
Summary: Monitor of last-level cache contention in a cloud VM
License: Apache-2.0 AND GPL-2.0-only AND LicenseRef-third-party
ExclusiveArch: x86_64 aarch64
# The bundled libraries and terminal descriptions are neither needed from the system nor offered to it.
AutoReqProv: no

%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

%description
A cloud VM shares the CPU's last-level cache with other tenants, and no counter
in the guest shows it. cachex measures that contention by timing its own memory,
estimates how much the host slows the VM, and shows that in a terminal or serves
it to Prometheus.

%install
cp -a '%{tree}/.' '%{buildroot}/'

%post
if command -v systemd-sysusers >/dev/null; then
  systemd-sysusers cachex.conf || true
elif ! getent passwd cachex >/dev/null; then
  useradd --system --user-group --home-dir / --shell /sbin/nologin cachex || true
fi

%preun
if [ "$1" = 0 ]; then
  if command -v systemctl >/dev/null; then
    systemctl --quiet disable cachex.service || true
  fi
  if [ -d /run/systemd/system ]; then
    systemctl stop cachex.service || true
  fi
  cachex cleanup --config.file /etc/cachex/cachex.yaml || cachex cleanup || true
  rmdir /run/cachex 2>/dev/null || true
fi

%postun
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  [ "$1" = 0 ] || systemctl try-restart cachex.service || true
fi

%files
%dir /etc/cachex
%config(noreplace) /etc/cachex/cachex.yaml
%config(noreplace) /etc/default/cachex
/usr/bin/cachex
/usr/lib/cachex
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/share/bash-completion/completions/*
/usr/share/cachex
/usr/share/doc/cachex
/usr/share/fish/vendor_completions.d/*
/usr/share/man/man1/*
/usr/share/zsh/site-functions/*
