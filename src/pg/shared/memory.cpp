#include "pg/shared/memory.h"

#include "pg/shared/clock.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

Shared* memory = nullptr;
shmem_request_hook_type previous_request = nullptr;
shmem_startup_hook_type previous_startup = nullptr;

struct NoteHeader {
  Micros from;
  TransactionId xid;
  std::uint16_t tenant_size;
  bool durable;
};

std::size_t memory_size() { return sizeof(Shared) + max_worker_processes * sizeof(WorkerArea); }

void request() {
  if (previous_request != nullptr) previous_request();
  RequestAddinShmemSpace(memory_size());
}

void start() {
  if (previous_startup != nullptr) previous_startup();
  bool found = false;
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  void* space = ShmemInitStruct("webhooks", memory_size(), &found);
  LWLockRelease(AddinShmemInitLock);
  memory = static_cast<Shared*>(space);
  if (found) return;
  std::memset(space, 0, memory_size());
  for (WorkerArea& area : areas()) area.initialize();
  keep_clock_across_restarts();
}

}  // namespace

void request_shared_memory() {
  previous_request = std::exchange(shmem_request_hook, request);
  previous_startup = std::exchange(shmem_startup_hook, start);
}

Shared& shared() {
  if (memory == nullptr) {
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "the webhooks library is not preloaded",
                "Add webhooks to shared_preload_libraries and restart the server.");
  }
  return *memory;
}

std::span<WorkerArea> areas() {
  return {reinterpret_cast<WorkerArea*>(&shared() + 1), static_cast<std::size_t>(max_worker_processes)};
}

WorkerArea* find_area(Oid database) {
  for (WorkerArea& area : areas()) {
    if (area.database == database) return &area;
  }
  return nullptr;
}

Counters& counters_of(Oid database) { return shared().counters[database % shared().counters.size()]; }

void wake_launcher() {
  if (Latch* latch = shared().launcher) SetLatch(latch);
}

void set_text(WorkerStatus::Text& field, const std::string& text) {
  const int length =
      pg_mbcliplen(text.data(), static_cast<int>(text.size()), static_cast<int>(field.size()) - 1);
  strlcpy(field.data(), text.c_str(), length + 1);
}

void WorkerArea::initialize() {
  SpinLockInit(&status_lock_);
  SpinLockInit(&notes_lock_);
}

void WorkerArea::reset(Oid new_database) {
  no_extension = false;
  wants_collector = false;
  database = new_database;
  if (new_database != InvalidOid) use_ = Use::kOpen;
}

bool WorkerArea::claim(Oid for_database) {
  Use open = Use::kOpen;
  if (!use_.compare_exchange_strong(open, Use::kClaimed)) return false;
  if (database != for_database) use_ = Use::kOpen;
  return database == for_database;
}

void WorkerArea::leave() {
  latch = nullptr;
  listening = false;
  set_status({});
  use_ = Use::kClosed;
}

bool WorkerArea::close() {
  Use open = Use::kOpen;
  return use_.compare_exchange_strong(open, Use::kClosed) || open == Use::kClosed;
}

void WorkerArea::wake() const {
  if (Latch* target = latch) SetLatch(target);
}

void WorkerArea::add_note(TransactionId xid, bool durable, Micros from, std::string_view tenant) {
  const NoteHeader header{from, xid, static_cast<std::uint16_t>(tenant.size()), durable};
  SpinLockAcquire(&notes_lock_);
  NoteBuffer& buffer = notes_[filling_];
  const std::size_t end = buffer.used + sizeof header + tenant.size();
  if (end <= buffer.bytes.size()) {
    std::memcpy(&buffer.bytes[buffer.used], &header, sizeof header);
    std::ranges::copy(tenant, buffer.bytes.data() + buffer.used + sizeof header);
    buffer.used = end;
  } else {
    buffer.overflowed = true;
  }
  SpinLockRelease(&notes_lock_);
}

bool WorkerArea::take_notes(std::vector<Note>& notes) {
  SpinLockAcquire(&notes_lock_);
  NoteBuffer& buffer = notes_[std::exchange(filling_, 1 - filling_)];
  SpinLockRelease(&notes_lock_);
  const std::size_t size = std::exchange(buffer.used, 0);
  for (std::size_t offset = 0; offset < size;) {
    NoteHeader header{};
    std::memcpy(&header, &buffer.bytes[offset], sizeof header);
    const char* tenant = buffer.bytes.data() + offset + sizeof header;
    notes.push_back({header.xid, header.durable, header.from, {tenant, header.tenant_size}});
    offset += sizeof header + header.tenant_size;
  }
  return !std::exchange(buffer.overflowed, false);
}

WorkerStatus WorkerArea::status() {
  SpinLockAcquire(&status_lock_);
  const WorkerStatus copy = status_;
  SpinLockRelease(&status_lock_);
  return copy;
}

void WorkerArea::set_status(const WorkerStatus& status) {
  SpinLockAcquire(&status_lock_);
  status_ = status;
  SpinLockRelease(&status_lock_);
}

}  // namespace webhooks::pg
