#!/bin/sh
# Writes a host's packages and config files to $1. The files left out are caches.
set -eu
folders="/etc /usr/share/keyrings"
[ ! -d /var/lib/rancher ] || folders="$folders /var/lib/rancher/k3s/agent/etc"
{
  dpkg-query --show
  find $folders -printf '%p %m %u %l\n' | sort
  find $folders -type f ! -name ld.so.cache -exec sha256sum {} + | sort -k2
} >"$1"
