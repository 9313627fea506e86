# Fails unless the checkout, and the cache entry if there was one, are whole.
sha256sum --quiet -c sums
[ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ]
[ "$(git status --porcelain --ignored -- . ':!deps' && git ls-files ignored excluded src/new)" = src/new ]
[ "$HASH" = "$(cat hash)" ]
setsid sleep 600 > /dev/null 2>&1 &
if [ ! -e deps ]; then
    mkdir deps
    cp src/changed src/noise deps
    sha256sum deps/changed deps/noise > deps/sums
fi
sha256sum --quiet -c deps/sums
mkdir out
cp -r src sums check.sh out
seq -f 'line %g of the log' 500
echo "sum=$(sha256sum < sums | cut -c -16)" >> "$GITHUB_OUTPUT"
echo "The build is done." >> "$GITHUB_STEP_SUMMARY"
echo "made" >> "$TRACE"
