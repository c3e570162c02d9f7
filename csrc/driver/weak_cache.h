// Gives all who ask for a key the same object, for as long as one of them holds it.
#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace mapdev::driver {

template <class Key, class Value>
class WeakCache {
 public:
  template <class Make>
  std::shared_ptr<Value> get(const Key& key, Make make) {
    const std::lock_guard lock(mutex_);
    if (values_.size() > 2 * swept_size_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      swept_size_ = values_.size();
    }
    std::shared_ptr<Value> value = values_[key].lock();
    if (!value) values_[key] = value = make();
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<Value>> values_;
  size_t swept_size_ = 0;
};

}  // namespace mapdev::driver
