#pragma once

#include "pg/store/source_calls.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Puts the rows that pass a publisher's checks into the outbox, in their order. `encoding` is the source's,
// and `clock_lead` is how far this server's wall clock is ahead of the source's.
std::vector<Receipt> store_collected(Transaction& transaction, std::span<const SourceRow> rows, int encoding,
                                     Micros clock_lead);

}  // namespace webhooks::pg
