// scripts/sanitize includes this in every file, since the sender has no environment to read options from
// and no standard error to report to.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// The leak check needs ptrace, which the sender denies itself.
extern "C" __attribute__((weak, visibility("default"))) const char* __asan_default_options() {
  return "detect_leaks=0";
}

// The tests look for reports in the server's log.
__attribute__((constructor)) inline void report_to_server_log() {
  if (strcmp(program_invocation_short_name, "webhooks_sender") != 0) return;
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/fd/2", getppid());
  const int log = open(path, O_WRONLY | O_APPEND);
  if (log < 0) return;
  dup2(log, STDERR_FILENO);
  close(log);
}
