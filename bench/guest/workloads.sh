#!/bin/sh
# Builds the programs to measure, in the image.
mkdir -p /opt/bench/lib /srv/build
cd /opt/bench || exit

echo 'int main(void) { return 0; }' >noop.c
gcc -O2 -o noop noop.c
echo 'const char ballast[40 << 20] = {1};' >ballast.c
gcc -O2 -o big noop.c ballast.c

# 278 libraries of 270 kB: 75 MB.
echo 'const char ballast[256 << 10] = {1}; int function(void) { return 0; }' >library.c
gcc -O2 -fPIC -c library.c
for number in $(seq 278); do
    gcc -shared -o "lib/lib$number.so" "-Wl,-soname,lib$number.so" library.o
done
gcc -O2 -o libraries noop.c -Wl,--no-as-needed,-rpath,/opt/bench/lib lib/*.so
rm ./*.c ./*.o

printf '#!/usr/bin/perl\nuse strict;\nuse warnings;\n' >app.pl
printf '#!/usr/bin/python3\nimport json\n' >app.py
chmod +x app.pl app.py

cd /srv/build || exit
printf '#include <stdio.h>\nint main(void) { puts("hello"); }\n' >hw.c
for part in a b c; do
    printf '#include <string.h>\nint %s(char *s) { return strlen(s); }\n' "$part" >"$part.c"
done
printf 'program: hw.o a.o b.o c.o\n\tgcc -o $@ $^\n' >Makefile
echo data >data

sed -i 's/^integrity.*/integrity = sha256/; s/^trust.*/trust = file/' /etc/fapolicyd/fapolicyd.conf
rm -f /etc/fapolicyd/rules.d/*
mkdir -p /etc/fapolicyd/rules.d
# What binauth enforces: trusted programs and libraries only.
cat >/etc/fapolicyd/rules.d/bench.rules <<'RULES'
allow perm=open all : ftype=application/x-sharedlib trust=1
deny perm=open all : ftype=application/x-sharedlib
allow perm=execute all : trust=1
deny perm=execute all : all
allow perm=open all : all
RULES
