#!/bin/sh
# Makes a tarball of the installed tree that runs on glibc 2.28 (RHEL 8, Debian 10) and later.
# Usage: dist.sh TOOLCHAIN_DIR BUILD_DIR
set -eu
cd "$(dirname "$0")/.."

glibc=2.28
toolchain=$(cd "$1" && pwd)
mkdir -p "$2"
build=$(cd "$2" && pwd)
compiler=$(echo "$toolchain"/bin/*-conda-linux-gnu-gcc)

rm -rf "$build/stage" "$build"/allot-*.tar.gz
# conda's compiler adds its own folder to every program's search path. Its built-in specs do not.
"$compiler" -dumpspecs >"$build/plain.specs"
# The flags are given, so that those of the caller's environment, such as -march=native, stay out.
cmake -S . -B "$build" --log-level=WARNING --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release \
	-DCMAKE_C_COMPILER="$compiler" -DCMAKE_C_FLAGS= -DCMAKE_C_FLAGS_RELEASE=-O2 \
	-DCMAKE_EXE_LINKER_FLAGS="-specs='$build/plain.specs'" \
	-DCMAKE_SHARED_LINKER_FLAGS="-specs='$build/plain.specs'" \
	-DALLOT_KUBELET=OFF -DCMAKE_INSTALL_LIBDIR=lib \
	-DYAML_ARCHIVE="$toolchain/lib/libyaml.a" -DYAML_HEADERS="$toolchain/include"
cmake --build "$build" --parallel "${JOBS:-$(nproc)}"

name=$("$build/allot" --version | tr ' ' -)-linux-$(uname -m)
tree=$build/stage/$name
DESTDIR='' cmake --install "$build" --prefix "$tree" --strip >/dev/null
mkdir -p "$tree/share/doc/allot"
cp -R LICENSE docs/* "$tree/share/doc/allot"
# libyaml is linked in, so its licence must go along. conda keeps that with the unpacked package.
package=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$toolchain"/conda-meta/yaml-*.json)
if ! cat "$package"/info/licenses/* >"$tree/share/doc/allot/LICENSE.libyaml"; then
	echo "libyaml's licence has gone from micromamba's cache: remove $toolchain and try again" >&2
	exit 1
fi

scripts/check-portable.sh $glibc "$tree/bin/allot" "$tree/lib/liballot.so.0"
tar -C "$build/stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX -czf "$build/$name.tar.gz" "$name"
echo "$build/$name.tar.gz"
