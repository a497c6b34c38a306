#pragma once

#include "cpu/heap.hpp"
#include "objects.hpp"

namespace ptxgen::standin {

/// A range of memory that the driver knows of. It is listed in State::blocks while it lives.
class Block : public std::enable_shared_from_this<Block> {
 public:
  enum class Kind {
    Device,
    Pooled,
    OfGraph,  ///< has its address from capture on, and is there only once its node has run
    Variable,
    Managed,
    Pinned,
    Registered
  };

  /// New memory. Throws Result::OutOfMemory.
  Block(Kind kind, Context& context, std::size_t bytes, std::shared_ptr<Pool> pool = {});
  /// Memory that is somebody else's: a module's variable, or a range that the program registers.
  Block(Kind kind, Context& context, Address address, std::size_t bytes);
  ~Block();
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  /// The block that has the address, or null.
  static Block* holding(Address address);
  static bool any_overlaps(Address address, std::size_t bytes);

  Kind kind() const { return kind_; }
  Context& context() const { return *context_; }
  Gpu& gpu() const { return pool_ ? *pool_->gpu : *context_->gpu; }
  Pool* pool() const { return pool_.get(); }
  u64 id() const { return id_; }
  Address address() const { return address_; }
  std::size_t bytes() const { return bytes_; }
  bool holds(Address at, std::size_t count) const {
    return cpu::Region{address_, bytes_}.holds(at, count);
  }
  bool is_on_host() const { return kind_ == Kind::Pinned || kind_ == Kind::Registered; }
  bool is_stream_ordered() const { return kind_ == Kind::Pooled || kind_ == Kind::OfGraph; }

  /// Stream-ordered memory is usable only between the work that allocates it and that frees it.
  bool is_usable() const { return is_usable_; }
  void set_usable(bool is_usable);

  unsigned flags = 0;  ///< of host memory, as it was asked for

 private:
  /// The heap follows which of its own bytes are written. It is lent those that the host can write.
  bool is_lent() const { return kind_ != Kind::Device && kind_ != Kind::Pooled; }
  void enlist();

  Kind kind_;
  Context* context_;
  std::shared_ptr<Pool> pool_;
  u64 id_ = 0;
  Address address_ = 0;
  std::size_t bytes_;
  std::size_t charged_bytes_ = 0;
  cpu::HostBytes storage_;
  bool is_usable_ = false;
};

}  // namespace ptxgen::standin
