#!/bin/sh
# Installs the Roost agent @VERSION@ as a service, and joins a pool.
#
#     sudo sh install.sh --portal URL --token TOKEN [--name NAME] [--config FILE] [--bundle]
#
# It takes the .deb where there is dpkg, and the bundle elsewhere or with --bundle.
set -eu

fail() {
    echo "install.sh: $*" >&2
    exit 2
}

portal= bundle= previous=
for argument; do
    shift
    case $previous in --portal) portal=$argument ;; esac
    case $argument in --portal=*) portal=${argument#*=} ;; esac
    if [ "$argument" = --bundle ]; then bundle=1; else set -- "$@" "$argument"; fi
    previous=$argument
done

[ -n "$portal" ] || fail "Give the portal's address with --portal, and a join token with --token."
[ "$(uname -sm)" = "Linux x86_64" ] ||
    fail "This agent is for Linux on x86_64, not $(uname -sm). Install Roost with pip there."
if [ -z "$bundle" ] && command -v dpkg >/dev/null && [ ! -f /etc/systemd/system/roost-agent.service ]; then
    file=@DEB_FILE@ sha256=@DEB_SHA256@
else
    file=@BUNDLE_FILE@ sha256=@BUNDLE_SHA256@
fi

work=$(mktemp -d /var/tmp/roost-install.XXXXXX)
trap 'rm -rf "$work"' EXIT
url=${portal%/}/installers/$file
# The hash vouches for the file and no secret is sent, so the portal's CA need not be known yet.
if command -v curl >/dev/null; then
    curl --globoff --fail --silent --show-error --insecure --output "$work/$file" "$url"
else
    wget --quiet --no-check-certificate --output-document "$work/$file" "$url"
fi || fail "Could not download $url with curl or wget. Nothing was installed."
echo "$sha256  $work/$file" | sha256sum -c >/dev/null 2>&1 ||
    fail "$url does not have the SHA-256 that this script expects. Nothing was installed." \
        "Copy the command from the portal again."

[ "$(id -u)" = 0 ] || fail "Installing needs root. Run this script with sudo."
[ -d /run/systemd/system ] ||
    fail "This machine does not run systemd. Download the bundle, and start its run-agent."
case $file in
*.deb)
    dpkg --install "$work/$file" >/dev/null
    /opt/roost-agent/bin/roost-agent-setup join --wait "$@"
    ;;
*)
    tar -xzf "$work/$file" -C "$work"
    "$work/roost-agent/bin/roost-agent-setup" install --wait "$@"
    ;;
esac
