#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <exception>

#include "server/http.h"
#include "server/log.h"

int main(int argc, char** argv) {
  using namespace webhooks::server;
  std::signal(SIGPIPE, SIG_IGN);
  // glibc would raise this threshold after the first large body, and then keep such blocks for ever.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    serve_http(parse_options({argv, argv + argc}));
  } catch (const std::exception& error) {
    log(std::string("webhooks_server: ") + error.what());
    return 1;
  }
}
