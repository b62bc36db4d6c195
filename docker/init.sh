#!/bin/sh
# Writes docker/.env with new secrets, unless it exists, and prints the login.
set -eu
cd "$(dirname "$0")"
# Both containers run as users of their own, who must be able to read it.
[ -d media ] || mkdir -m 755 media

secret() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }

umask 077
[ -e .env ] || cat >.env <<END
LABEL_STUDIO_USERNAME=${1:-admin@example.com}
LABEL_STUDIO_PASSWORD=$(secret 12)
LABEL_STUDIO_API_KEY=$(secret 20)
BASIC_AUTH_PASS=$(secret 20)
END
grep -e ^LABEL_STUDIO_USERNAME= -e ^LABEL_STUDIO_PASSWORD= .env
