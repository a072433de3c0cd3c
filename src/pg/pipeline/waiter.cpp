#include "pg/pipeline/waiter.h"

namespace webhooks::pg {

void Waiter::wait(const std::vector<const SenderLink*>& links, Micros timeout) {
  std::vector<Watched> wanted;
  wanted.reserve(links.size());
  for (const SenderLink* link : links) wanted.push_back({link->child().pid(), link->writing()});
  const bool same = set_ != nullptr && std::ranges::equal(wanted, watched_, {}, &Watched::pid, &Watched::pid);
  call([&] {
    const int count = static_cast<int>(links.size());
    if (!same) {
      if (set_ != nullptr) FreeWaitEventSet(std::exchange(set_, nullptr));
#if PG_VERSION_NUM >= 170000
      set_ = CreateWaitEventSet(nullptr, count + 2);
#else
      set_ = CreateWaitEventSet(TopMemoryContext, count + 2);
#endif
      AddWaitEventToSet(set_, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, nullptr, nullptr);
      AddWaitEventToSet(set_, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, nullptr);
    }
    for (int i = 0; i < count; ++i) {
      const uint32 events = WL_SOCKET_READABLE | (wanted[i].writing ? WL_SOCKET_WRITEABLE : 0);
      if (!same) AddWaitEventToSet(set_, events, links[i]->child().socket(), nullptr, nullptr);
      if (same) ModifyWaitEvent(set_, i + 2, events, nullptr);
    }
  });
  watched_ = std::move(wanted);
  call([&] {
    WaitEvent event;
    WaitEventSetWait(set_, (timeout + kMillisecond - 1) / kMillisecond, &event, 1, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
  });
}

}  // namespace webhooks::pg
