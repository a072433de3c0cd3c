#pragma once

// Which tenants the calling role may use.

#include <string_view>

namespace webhooks::pg {

// Whether the caller may store rows as they were written elsewhere, as a restore and logical replication do.
bool may_copy_rows();

// Throws Error unless the caller may act for this tenant.
void require_tenant(std::string_view tenant);

}  // namespace webhooks::pg
