#!/usr/bin/env bash
# Issues a webhook certificate for one year, and prints the Secret that certs/own-secret mounts.
#
#   certs/private-ca.sh FOLDER [NAMESPACE [HOST]] | kubectl apply -f -
#
# FOLDER keeps the CA as ca.crt and ca.key: yours if they are there, else new ones. Run it again to renew.
set -euo pipefail
case ${1:--h} in -*) sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2 ;; esac
namespace=${2:-sandbox-system}
host=${3:-sandbox-controller-manager-webhook-service.$namespace.svc}
umask 077
mkdir -p "$1"
cd "$1"

if [ ! -e ca.crt ] && [ ! -e ca.key ]; then
  openssl ecparam -name prime256v1 -genkey -noout -out ca.key
  openssl req -new -key ca.key -subj /CN=sandkeeper-webhook-ca |
    openssl x509 -req -signkey ca.key -sha256 -days 3650 -out ca.crt \
      -extfile <(printf 'basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign\n')
fi

name=DNS:$host
if [[ $host =~ ^[0-9.]+$ || $host == *:* ]]; then name=IP:$host; fi
# Under other names first, so that a failure leaves the last pair whole.
openssl ecparam -name prime256v1 -genkey -noout -out new.key
openssl req -new -key new.key -subj /CN=sandkeeper |
  openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial "0x$(openssl rand -hex 16)" -sha256 -days 365 -out new.crt \
    -extfile <(printf 'subjectAltName=%s\nextendedKeyUsage=serverAuth\n' "$name")
mv new.key tls.key
mv new.crt tls.crt

cat <<YAML
apiVersion: v1
kind: Secret
metadata:
  name: sandkeeper-webhook-tls
  namespace: "$namespace"
type: kubernetes.io/tls
data:
  ca.crt: $(openssl base64 -A <ca.crt)
  tls.crt: $(openssl base64 -A <tls.crt)
  tls.key: $(openssl base64 -A <tls.key)
YAML
