// scripts/sanitize includes this in every file, since the sender has no environment to read options from.
#pragma once

// The leak check needs ptrace, which the sender denies itself.
extern "C" __attribute__((weak, visibility("default"))) const char* __asan_default_options() {
  return "detect_leaks=0";
}
