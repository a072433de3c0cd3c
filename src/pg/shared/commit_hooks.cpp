#include "pg/shared/commit_hooks.h"

#include "pg/shared/change_gate.h"
#include "pg/shared/durability.h"
#include "pg/shared/eviction.h"
#include "pg/shared/memory.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kMaxNotedTenants = 1024;

// What the current transaction has done. `published` has the earliest due time for each tenant.
std::map<std::string, Micros, std::less<>>* published = nullptr;
bool changed = false;    // something that the worker must read
bool changing = false;   // it is among those that Counters::changing counts
bool installed = false;  // or altered the extension

ProcessUtility_hook_type previous_utility = nullptr;

// Leaves the notes before the commit is visible, so that the worker can never see a row without its note.
void announce() {
  const TransactionId xid = GetTopTransactionIdIfAny();
  if (published->empty() || xid == InvalidTransactionId) return;
  WorkerArea* area = find_area(MyDatabaseId);
  if (area == nullptr || !area->listening) return;
  // The wait for a synchronous standby can be cancelled, which makes the commit visible before it is safe.
  const bool durable = synchronous_commit != SYNCHRONOUS_COMMIT_OFF && !has_synchronous_standby();
  if (published->size() > kMaxNotedTenants) return area->add_note(xid, durable, kLongAgo, "");
  for (const auto& [tenant, due] : *published) area->add_note(xid, durable, due, tenant);
}

void begin_change() {
  if (!std::exchange(changing, true)) ++counters_of(MyDatabaseId).changing;
}

void end_change() {
  if (!std::exchange(changing, false)) return;
  ++counters_of(MyDatabaseId).changes;
  --counters_of(MyDatabaseId).changing;
  if (const WorkerArea* area = find_area(MyDatabaseId)) area->wake();
}

void end_transaction() {
  if (WorkerArea* area = published->empty() && !changing ? nullptr : find_area(MyDatabaseId);
      area != nullptr && area->listening) {
    ++area->endings;
    if (area->wake_wanted) area->wake();
  }
  published->clear();
  end_change();
  if (installed) {
    ++counters_of(MyDatabaseId).installs;
    wake_launcher();
  }
  changed = installed = false;
}

void on_transaction(XactEvent event, void* /*arg*/) {
  if (event == XACT_EVENT_PRE_PREPARE && installed) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot PREPARE a transaction that has created or altered the webhooks extension"));
  }
  if (event == XACT_EVENT_PRE_COMMIT && changed) pass_change_gate();
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) announce();
  if (event == XACT_EVENT_PRE_COMMIT && changed) begin_change();
  if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
    end_transaction();
}

// The worker looks for its extension whenever it looks for changes.
bool may_drop_extension(Node* statement) {
  if (!IsA(statement, DropStmt)) return false;
  const ObjectType kind = castNode(DropStmt, statement)->removeType;
  return kind == OBJECT_EXTENSION || kind == OBJECT_SCHEMA;
}

void on_utility(PlannedStmt* plan, const char* text, bool read_only, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  Node* statement = plan->utilityStmt;
  evict_for(statement);
  installed |= alters_extension(statement);
  changed |= may_drop_extension(statement);
  // The database may become a replica, which the worker must leave alone.
  changed |= IsA(statement, CreateSubscriptionStmt) || IsA(statement, AlterSubscriptionStmt);
  // The server runs no callback for a prepared transaction when it commits, so assume that it made a change.
  if (IsA(statement, TransactionStmt) &&
      castNode(TransactionStmt, statement)->kind == TRANS_STMT_COMMIT_PREPARED) {
    begin_change();
  }
  (previous_utility != nullptr ? previous_utility : standard_ProcessUtility)(
      plan, text, read_only, context, parameters, environment, destination, completion);
}

}  // namespace

void install_commit_hooks() {
  published = new std::map<std::string, Micros, std::less<>>;
  RegisterXactCallback(on_transaction, nullptr);
  previous_utility = std::exchange(ProcessUtility_hook, on_utility);
}

void note_published(std::string_view tenant, Micros due) {
  shared();  // throws unless the library is preloaded
  if (const auto known = published->find(tenant); known != published->end()) {
    known->second = std::min(known->second, due);
  } else if (published->size() <= kMaxNotedTenants) {
    published->emplace(tenant, due);
  }
}

void note_changed() { changed = true; }

bool is_installing() { return installed; }

void note_installed() {
  shared();  // throws unless the library is preloaded
  installed = changed = true;
}

}  // namespace webhooks::pg
