// The limit: libcurl posting one prepared body over kept-alive HTTPS, with no database, signature or record.
//
// Usage: bare_loop CA_FILE BODY_FILE IN_FLIGHT PORT URL_FILE
// Each number on standard input sends that many requests, to the URLs in turn. Every name means 127.0.0.1.

#include <curl/curl.h>
#include <event2/event.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace {

// A multi handle searches its connections slowly, so many hosts are spread over several.
constexpr size_t kMaxMultis = 64;

std::string ReadFile(const char* path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

struct Target {
  std::string url;
  size_t host;  // numbered from 0
};

std::vector<Target> ReadTargets(const char* path) {
  std::vector<Target> targets;
  std::map<std::string, size_t> hosts;
  std::ifstream file(path);
  for (std::string url; file >> url;)
    targets.push_back({url, hosts.try_emplace(url.substr(0, url.rfind('/')), hosts.size()).first->second});
  return targets;
}

class Loop {
 public:
  Loop(const char* ca_file, std::string body, size_t in_flight, const std::string& port,
       std::vector<Target> targets)
      : ca_(ReadFile(ca_file)),
        body_(std::move(body)),
        targets_(std::move(targets)),
        multis_(std::min(targets_.size(), kMaxMultis)),
        slots_(in_flight),
        loopback_(curl_slist_append(nullptr, ("*:" + port + ":127.0.0.1").c_str())) {
    curl_share_setopt(names_, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    X509_STORE_load_file(store_, ca_file);
    // As long as the headers of a signed delivery.
    for (const char* header :
         {"Content-Type: application/json", "User-Agent: bare-loop/1.0",
          "Expect:", "Accept:", "Webhook-Timestamp: 1700000000",
          "Webhook-Signature: v1,AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",
          "Webhook-Key-Id: key_AAAAAAAAAAAAAAAA", "Webhook-Attempt-Id: att_AAAAAAAAAAAAAAAAAAAAAA",
          "Event-Type: bench.e0", "Event-Version: 1"}) {
      headers_ = curl_slist_append(headers_, header);
    }
    for (Multi& multi : multis_) Configure(multi);
    for (Slot& slot : slots_) Configure(slot);
  }

  void Send(size_t requests) {
    end_ += requests;
    for (Slot& slot : slots_) Start(slot);
    while (finished_ < end_) event_base_loop(base_, EVLOOP_ONCE);
  }

 private:
  struct Multi {
    Loop* loop = nullptr;
    CURLM* handle = curl_multi_init();
    event* timer = nullptr;
  };

  struct Slot {
    CURL* handle = curl_easy_init();
    std::string id;
    curl_slist headers{};
    const std::string* url = nullptr;
  };

  void Configure(Multi& multi) {
    multi.loop = this;
    multi.timer = evtimer_new(base_, OnEvent, &multi);
    curl_multi_setopt(multi.handle, CURLMOPT_SOCKETFUNCTION, WatchSocket);
    curl_multi_setopt(multi.handle, CURLMOPT_SOCKETDATA, &multi);
    curl_multi_setopt(multi.handle, CURLMOPT_TIMERFUNCTION, SetTimer);
    curl_multi_setopt(multi.handle, CURLMOPT_TIMERDATA, &multi);
    curl_multi_setopt(multi.handle, CURLMOPT_MAXCONNECTS, static_cast<long>(slots_.size() + targets_.size()));
  }

  void Configure(Slot& slot) {
    CURL* handle = slot.handle;
    curl_blob ca{ca_.data(), ca_.size(), CURL_BLOB_NOCOPY};
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &slot);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, 10L);
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_SHARE, names_);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, loopback_);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_CAINFO, nullptr);
    curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
    curl_easy_setopt(handle, CURLOPT_CAINFO_BLOB, &ca);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, ShareStore);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, store_);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Discard);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body_.data());
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, static_cast<long>(body_.size()));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, &slot.headers);
  }

  void Start(Slot& slot) {
    if (started_ == end_) return;
    const Target& target = targets_[started_ % targets_.size()];
    slot.id = "Webhook-Id: dlv_" + std::to_string(started_++);
    slot.headers = {slot.id.data(), headers_};
    if (slot.url != &target.url) {
      slot.url = &target.url;
      curl_easy_setopt(slot.handle, CURLOPT_URL, slot.url->c_str());
    }
    curl_multi_add_handle(multis_[target.host % multis_.size()].handle, slot.handle);
  }

  void Collect(Multi& multi) {
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi.handle, &left)) {
      if (message->data.result != CURLE_OK && message->data.result != CURLE_OPERATION_TIMEDOUT) {
        std::cerr << "bare_loop: " << curl_easy_strerror(message->data.result) << '\n';
        std::exit(1);
      }
      Slot* slot = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &slot);
      curl_multi_remove_handle(multi.handle, slot->handle);
      ++finished_;
      Start(*slot);
    }
  }

  static void OnEvent(evutil_socket_t socket, short what, void* data) {
    auto& multi = *static_cast<Multi*>(data);
    const int ready =
        ((what & EV_READ) != 0 ? CURL_CSELECT_IN : 0) | ((what & EV_WRITE) != 0 ? CURL_CSELECT_OUT : 0);
    int running = 0;
    curl_multi_socket_action(multi.handle, socket, ready, &running);
    multi.loop->Collect(multi);
  }

  static int WatchSocket(CURL*, curl_socket_t socket, int what, void* data, void* watcher) {
    auto& multi = *static_cast<Multi*>(data);
    if (watcher != nullptr) event_free(static_cast<event*>(watcher));
    if (what == CURL_POLL_REMOVE) return 0;
    const int wanted =
        ((what & CURL_POLL_IN) != 0 ? EV_READ : 0) | ((what & CURL_POLL_OUT) != 0 ? EV_WRITE : 0);
    event* fresh =
        event_new(multi.loop->base_, socket, static_cast<short>(wanted | EV_PERSIST), OnEvent, &multi);
    event_add(fresh, nullptr);
    curl_multi_assign(multi.handle, socket, fresh);
    return 0;
  }

  static int SetTimer(CURLM*, long milliseconds, void* data) {
    event* timer = static_cast<Multi*>(data)->timer;
    const timeval delay{milliseconds / 1000, milliseconds % 1000 * 1000};
    return milliseconds < 0 ? evtimer_del(timer) : evtimer_add(timer, &delay);
  }

  static CURLcode ShareStore(CURL*, void* context, void* store) {
    SSL_CTX_set1_cert_store(static_cast<SSL_CTX*>(context), static_cast<X509_STORE*>(store));
    return CURLE_OK;
  }

  static size_t Discard(char*, size_t size, size_t count, void*) { return size * count; }

  std::string ca_;
  std::string body_;
  std::vector<Target> targets_;
  std::vector<Multi> multis_;
  std::vector<Slot> slots_;
  curl_slist* loopback_;
  event_base* base_ = event_base_new();
  X509_STORE* store_ = X509_STORE_new();
  CURLSH* names_ = curl_share_init();
  curl_slist* headers_ = nullptr;
  size_t started_ = 0;
  size_t finished_ = 0;
  size_t end_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: bare_loop CA_FILE BODY_FILE IN_FLIGHT PORT URL_FILE\n";
    return 2;
  }
  curl_global_init(CURL_GLOBAL_DEFAULT);
  Loop loop(argv[1], ReadFile(argv[2]), std::stoul(argv[3]), argv[4], ReadTargets(argv[5]));
  std::cout << "ready" << std::endl;
  for (size_t requests = 0; std::cin >> requests;) loop.Send(requests);
}
