// What tch does not reach in libtorch: custom backward passes, its thread pool, queued copies and cheap tensor access.
// The Rust side is in autograd.rs and cpu/{buffer,level}.rs.

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace {

using at::Tensor;
using torch::autograd::variable_list;

// A null tensor is an absent one.
struct Tensors {
  const Tensor* const* items;
  size_t count;

  variable_list copy() const {
    variable_list list(count);
    for (size_t i = 0; i < count; ++i) {
      if (items[i]) list[i] = *items[i];
    }
    return list;
  }
};

// Fills `results` with tensors made by `new`, or leaves them null. Returns false if it failed.
using Backward = bool (*)(const void* closure, Tensors saved, Tensors gradients, Tensor** results);
using Release = void (*)(void* closure);

std::vector<const Tensor*> pointers(const variable_list& list) {
  std::vector<const Tensor*> items;
  for (const auto& tensor : list) items.push_back(tensor.defined() ? &tensor : nullptr);
  return items;
}

struct RustBackward : torch::autograd::Node {
  RustBackward(void* closure, Backward backward, Release release) : closure(closure, release), backward(backward) {}

  variable_list apply(variable_list&& gradients) override {
    std::lock_guard<std::mutex> lock(mutex_);
    variable_list unpacked;
    for (const auto& variable : saved) unpacked.push_back(variable.unpack(shared_from_this()));
    const auto kept = pointers(unpacked), given = pointers(gradients);
    std::vector<Tensor*> owned(num_outputs());
    const bool succeeded =
        backward(closure.get(), {kept.data(), kept.size()}, {given.data(), given.size()}, owned.data());
    variable_list results = Tensors{owned.data(), owned.size()}.copy();
    for (Tensor* tensor : owned) delete tensor;
    TORCH_CHECK(succeeded, "a fused backward pass failed");
    return results;
  }

  void release_variables() override {
    std::lock_guard<std::mutex> lock(mutex_);
    for (auto& variable : saved) variable.reset_data();
  }

  std::unique_ptr<void, Release> closure;
  Backward backward;
  std::vector<torch::autograd::SavedVariable> saved;
};

// Aligns by hand. glibc's `posix_memalign` leaves fragments that cost more to merge than a small kernel does to run.
struct OutputAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    constexpr uintptr_t kAlignment = 64;
    void* block = std::malloc(bytes + kAlignment);
    TORCH_CHECK(block, "out of memory");
    const uintptr_t data = (reinterpret_cast<uintptr_t>(block) + kAlignment - 1) / kAlignment * kAlignment;
    return {reinterpret_cast<void*>(data), block, std::free, at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} output_allocator;

struct Description {
  const void* data;
  const int64_t* sizes;
  size_t dimensions;
  int8_t scalar_type;
  bool on_cpu, contiguous, wants_gradient;
};

}  // namespace

extern "C" {

// Takes over `closure`, whether or not it succeeds.
bool mimtrack_attach_backward(Tensors inputs, Tensors outputs, Tensors saved, void* closure, Backward backward,
                              Release release) noexcept try {
  // `deleteNode` unwinds a long graph without recursion.
  std::shared_ptr<RustBackward> node(new RustBackward(closure, backward, release), torch::autograd::deleteNode);
  node->set_next_edges(torch::autograd::collect_next_edges(inputs.copy()));
  torch::autograd::set_history(outputs.copy(), node);
  for (const auto& tensor : saved.copy()) {
    // An output is saved without its history, which would be a cycle.
    node->saved.emplace_back(tensor, tensor.defined() && tensor.grad_fn() == node);
  }
  return true;
} catch (const std::exception&) {
  return false;
}

// An undefined tensor is described as on no CPU.
Description mimtrack_describe(const Tensor* tensor) noexcept {
  const bool on_cpu = tensor->defined() && tensor->is_cpu() && tensor->layout() == at::kStrided;
  return {on_cpu ? tensor->unsafeGetTensorImpl()->data() : nullptr,
          tensor->sizes().data(),
          tensor->sizes().size(),
          static_cast<int8_t>(tensor->scalar_type()),
          on_cpu,
          on_cpu && tensor->is_contiguous(),
          tensor->requires_grad() && at::GradMode::is_enabled()};
}

// Skips the dispatcher, which costs more than a small kernel. Null if memory ran out.
Tensor* mimtrack_empty(const int64_t* sizes, size_t dimensions, int8_t scalar_type) noexcept try {
  return new Tensor(at::detail::empty_generic({sizes, dimensions}, &output_allocator,
                                              c10::DispatchKeySet(c10::DispatchKey::CPU),
                                              static_cast<at::ScalarType>(scalar_type), std::nullopt));
} catch (const std::exception&) {
  return nullptr;
}

// A contiguous tensor's values in another shape, likewise, and with no history.
Tensor* mimtrack_reshaped(const Tensor* tensor, const int64_t* sizes, size_t dimensions) noexcept {
  auto view = c10::make_intrusive<c10::TensorImpl>(c10::Storage(tensor->storage()), tensor->key_set(), tensor->dtype());
  view->set_storage_offset(tensor->storage_offset());
  view->set_sizes_contiguous({sizes, dimensions});
  return new Tensor(std::move(view));
}

// Memory that a GPU can read by itself. libtorch reuses it only once the copies queued from it are done. Null if none.
Tensor* mimtrack_pinned(const int64_t* sizes, size_t dimensions, int8_t scalar_type) noexcept try {
  const auto options = at::TensorOptions(static_cast<at::ScalarType>(scalar_type)).pinned_memory(true);
  return new Tensor(at::empty(at::IntArrayRef(sizes, dimensions), options));
} catch (const std::exception&) {
  return nullptr;
}

// Copies without waiting for the device. Returns false if it failed.
bool mimtrack_queue_copy(const Tensor* to, const Tensor* from) noexcept try {
  to->copy_(*from, /*non_blocking=*/true);
  return true;
} catch (const std::exception&) {
  return false;
}

void mimtrack_parallel_for(size_t count, size_t grain, const void* closure,
                           void (*work)(const void* closure, size_t begin, size_t end)) noexcept {
  at::parallel_for(0, count, grain, [=](int64_t begin, int64_t end) { work(closure, begin, end); });
}

}  // extern "C"
