#!/bin/sh
# java.sh FOLDER VENV: unless Java 17 or later is at hand, install conda-forge's OpenJDK in FOLDER.
set -eu
folder=$PWD/$1

if [ ! -d "$folder" ]; then
    version=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
    [ "${version:-0}" -ge 17 ] && exit 0
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "Spark needs Java 17 or later. With micromamba, mamba or conda, this installs it:" >&2
        echo "  micromamba create -y -p $1 -c conda-forge openjdk=17" >&2
        exit 1
    }
    "$installer" create --quiet -y -p "$folder" --override-channels -c conda-forge openjdk=17
fi
# An activated environment then finds it too.
ln -sf "$folder/lib/jvm/bin/java" "$2/bin/java"
