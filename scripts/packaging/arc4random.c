// Debian's static libarchive and libstdc++ call these functions, which came with glibc 2.36. JetPack 6 has 2.35.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

void arc4random_buf(void* buffer, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = getrandom((char*)buffer + done, size - done, 0);
    if (count < 0 && errno != EINTR) abort();
    if (count > 0) done += (size_t)count;
  }
}

uint32_t arc4random(void) {
  uint32_t value = 0;
  arc4random_buf(&value, sizeof value);
  return value;
}
