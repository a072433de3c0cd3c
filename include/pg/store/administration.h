#pragma once

// What administrators have set for the whole database, and what users have changed since the worker last
// looked.

#include "core/time.h"
#include "pg/support/postgres.h"

namespace webhooks::pg {

struct StoredMode {
  bool active = false;  // activated here, so not a copy
  bool fresh = false;   // it has never had a subscription, so events are relayed but nothing is sent
  bool relay = false;   // these three are the controls
  bool fan_out = false;
  bool delivery = false;
  Micros restored_before = kLongAgo;  // older rows came from a dump, and wait for activation
  Micros retention = kNever;
  bool has_sources = false;
};

StoredMode read_mode();

struct StoredChanges {
  bool any = false;
  bool tenants = false;
  bool profiles = false;
  std::vector<std::string> subscriptions;
};

// Reads the rows of _change, and deletes them.
StoredChanges take_changes();
bool has_changes();

struct StoredProfile {
  std::string name;
  std::vector<std::uint16_t> ports;  // empty: those of the setting
  std::string networks;
  std::string proxy;  // empty: that of the setting
  std::string ca_file;
  std::string client_cert_file;
  std::string client_key_file;
  bool allow_http;
};

std::vector<StoredProfile> read_profiles();

}  // namespace webhooks::pg
