#include "sender/transport.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace webhooks::sender {
namespace {

constexpr std::size_t kHandshakes = 6;
constexpr Micros kHandshakeHold = 12 * kMillisecond;
constexpr Micros kShardLifetime = kMinute;

Transfer& take_first(std::deque<Transfer*>& waiting) {
  Transfer& first = *waiting.front();
  waiting.pop_front();
  return first;
}

}  // namespace

struct Transport::Shard {
  Shard(Transport& owner, std::size_t position)
      : transport(owner),
        index(position),
        timer(owner.loop_, [this] { transport.drive(index, CURL_SOCKET_TIMEOUT, 0); }) {
    curl_multi_setopt(multi.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi.get(), CURLMOPT_TIMERDATA, this);
    curl_multi_setopt(multi.get(), CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(multi.get(), CURLMOPT_PIPELINING, long{CURLPIPE_NOTHING});
  }

  static int on_socket(CURL* /*handle*/, int fd, int what, void* self, void* /*assigned*/) {
    const auto& shard = *static_cast<Shard*>(self);
    shard.transport.sockets_.watch(shard.index, fd, what);
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
    Watcher& timer = static_cast<Shard*>(self)->timer;
    if (milliseconds < 0) {
      timer.cancel();
    } else {
      timer.fire_in(milliseconds * kMillisecond);
    }
    return 0;
  }

  Transport& transport;
  std::size_t index;
  Watcher timer;
  std::size_t running = 0;
  bool used = true;  // since the last tidy()
  Micros last_used = 0;
  Owned<CURLM, curl_multi_cleanup> multi{allocated(curl_multi_init())};
};

Transport::Transport(event_base* loop, std::function<void(const Result&)> report)
    : loop_(loop),
      report_(std::move(report)),
      sockets_(loop, [this](std::size_t index, int fd, int events) { drive(index, fd, events); }),
      handshakes_(kHandshakes, kHandshakeHold),
      next_handshake_(loop, [] {}) {}

Transport::~Transport() = default;

void Transport::configure(const Configure& settings) {
  excerpt_size_ = std::min<std::size_t>(settings.excerpt_size, kMaxExcerptSize);
  const std::size_t requests = settings.max_concurrency;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  max_connections_ =
      std::min<std::size_t>(std::max<std::size_t>(2 * requests, 2048), descriptors.rlim_cur / 2);
}

Transfer& Transport::accept(const Request& request, std::unique_ptr<char[]> large_buffer) {
  if (spare_.empty()) {
    transfers_.push_back(std::make_unique<Transfer>(loop_, sockets_, handshakes_, [this](Transfer& overdue) {
      if (overdue.pin()) return finish(overdue, CURLE_OK);
      fail(overdue, Detail::kDnsTimeout);
    }));
    spare_.push_back(transfers_.back().get());
  }
  Transfer& transfer = *spare_.back();
  spare_.pop_back();
  transfer.load(request, std::move(large_buffer), excerpt_size_);
  return transfer;
}

void Transport::send(Transfer& transfer, const std::shared_ptr<Pin>& pin) {
  transfer.set_pin(pin);
  if (pin->connections > pin->load.running) return run(transfer, false);
  if (pin->waiting.empty()) {
    pin->load.waits_since = monotonic_now();
    pin->load.lost = 0;
  }
  pin->waiting.push_back(&transfer);
  queue_.add(pin);
}

void Transport::fail(Transfer& transfer, Cause cause) { release(transfer, transfer.fail(cause)); }

// One handshake starts in each pass of the loop, so that answers are read in between.
void Transport::start_handshake() {
  if (queue_.due_at() == kNever) return;
  const Micros now = monotonic_now();
  const Micros wait = handshakes_.wait();
  load_.connections = sockets_.count();
  if (const std::shared_ptr<Pin> pin = wait == 0 ? queue_.take(load_, now) : nullptr) {
    load_.note_handshake(pin->load.running == 0, now);
    pin->load.note_handshake(now);
    run(take_first(pin->waiting), true);
    queue_.add(pin);
  }
  if (queue_.due_at() != kNever) next_handshake_.fire_in(std::max(queue_.due_at(), now + wait) - now);
}

Transport::Shard& Transport::shard_of(const Pin& pin) {
  const std::size_t index = pin.id() % kShards;
  if (!shards_[index]) shards_[index] = std::make_unique<Shard>(*this, index);
  return *shards_[index];
}

void Transport::run(Transfer& transfer, bool paced) {
  Shard* shard = nullptr;
  try {
    shard = &shard_of(*transfer.pin());
  } catch (const std::bad_alloc&) {
    return fail(transfer, Failure::kLocal);  // a multi handle may need a descriptor
  }
  transfer.start(paced);
  ++transfer.pin()->load.running;
  ++shard->running;
  ++load_.running;
  shard->used = true;
  // Past the budget, each finished request closes its shard's oldest idle connection.
  const std::size_t keep =
      sockets_.count() < max_connections_ ? max_connections_ : max_connections_ / kShards;
  curl_multi_setopt(shard->multi.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(keep + shard->running));
  if (curl_multi_add_handle(shard->multi.get(), transfer.handle()) != CURLM_OK) throw std::bad_alloc();
}

void Transport::drive(std::size_t index, int fd, int events) {
  CURLM* multi = shards_[index]->multi.get();
  int left = 0;
  curl_multi_socket_action(multi, fd, events, &left);
  while (const CURLMsg* message = curl_multi_info_read(multi, &left)) {
    finish(Transfer::of(message->easy_handle), message->data.result);
  }
}

void Transport::finish(Transfer& transfer, CURLcode code) {
  const std::shared_ptr<Pin> pin = transfer.pin();
  Shard& shard = shard_of(*pin);
  curl_multi_remove_handle(shard.multi.get(), transfer.handle());
  if (transfer.restart_if_stale(code)) {
    if (curl_multi_add_handle(shard.multi.get(), transfer.handle()) != CURLM_OK) throw std::bad_alloc();
    return;
  }
  --load_.running;
  --shard.running;
  --pin->load.running;
  curl_off_t sent_after = 0;
  curl_off_t ended_after = 0;
  curl_easy_getinfo(transfer.handle(), CURLINFO_PRETRANSFER_TIME_T, &sent_after);
  curl_easy_getinfo(transfer.handle(), CURLINFO_TOTAL_TIME_T, &ended_after);
  pin->load.note_answer(ended_after - sent_after, monotonic_now());
  release(transfer, transfer.conclude(code));
  if (pin->waiting.empty()) return;
  if (pin->connections > pin->load.running) return run(take_first(pin->waiting), false);
  // Some receivers close the connection after each answer. It is replaced without a wait.
  ++pin->load.lost;
  queue_.review(pin);
}

void Transport::release(Transfer& transfer, const Result& result) {
  spare_.push_back(&transfer);
  report_(result);
}

// libcurl closes idle connections only in a multi handle that has traffic, so an unused one is destroyed.
void Transport::tidy() {
  const Micros now = monotonic_now();
  for (auto& shard : shards_) {
    if (!shard) continue;
    if (std::exchange(shard->used, false) || shard->running > 0) {
      shard->last_used = now;
    } else if (now - shard->last_used > kShardLifetime || sockets_.count() >= max_connections_) {
      shard.reset();
    }
  }
}

}  // namespace webhooks::sender
