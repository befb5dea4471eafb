#!/bin/sh
# Writes a host's packages and config files to $1. Left out: a cache, and the folders that kubelet makes.
set -eu
folders="/etc /usr/share/keyrings"
[ ! -d /var/lib/rancher ] || folders="$folders /var/lib/rancher/k3s/agent/etc"
{
  dpkg-query --show
  find $folders -printf '%p %m %u %l\n' | grep -v -e '^/etc/cdi ' -e /node-feature-discovery | sort
  find $folders -type f ! -name ld.so.cache -exec sha256sum {} + | sort -k2
} >"$1"
