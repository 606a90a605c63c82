/* libamd_smi.so with one card of each family. Its structures are generated from the Python package
 * under test, as no wheel holds the C header. */
#include "double.h"

#include "amdsmi_types.h"

enum { SUCCESS = 0, NOT_SUPPORTED = 2, NOT_INITIALISED = 32, NO_DRIVER = 34, BAD_DATA = 43 };
enum family { RADEON, MI200, MI200_SECOND_DIE, APU, MI300 };

#define MICROJOULES_PER_COUNT 15.3f
#define POWER_BIT 1ull
#define HOTSPOT_BIT (1ull << 36)

static struct card {
    enum family family;
    unsigned bus, watts, cap_watts;
    uint64_t polls, processes_listed_ns;
} cards[] = {
    {RADEON, 0x05, 212, 303},  {MI200, 0x26, 410, 560}, {MI200_SECOND_DIE, 0x29, 0, 0},
    {APU, 0x65, 31000, 0}, /* milliwatts */
    {MI300, 0xc1, 569, 750},
};

static bool initialised;

#define ENTER(fault)                                                                              \
    if (!initialised) return NOT_INITIALISED;                                                     \
    if (has_fault(fault)) return BAD_DATA

/* As in AMD's library, one shut-down undoes any number of starts. */
int amdsmi_init(uint64_t flags) {
    return has_fault("smi-no-driver") ? NO_DRIVER : (initialised = true, SUCCESS);
}

int amdsmi_shut_down(void) { return initialised = false, SUCCESS; }

int amdsmi_get_socket_handles(uint32_t *count, void **sockets) {
    ENTER("smi-no-sockets");
    *count = COUNT(cards);
    for (size_t i = 0; sockets && i < COUNT(cards); i++) sockets[i] = &cards[i];
    return SUCCESS;
}

int amdsmi_get_processor_handles(void *socket, uint32_t *count, void **processors) {
    *count = 1;
    if (processors) *processors = socket;
    return SUCCESS;
}

int amdsmi_get_gpu_device_bdf(struct card *card, uint64_t *address) {
    return *address = card->bus << 8, SUCCESS;
}

int amdsmi_get_gpu_metrics_info(struct card *card, amdsmi_gpu_metrics_t *table) {
    ENTER("smi-no-table");
    bool hot = has_fault("smi-hot");
    memset(table, 0xff, sizeof *table);
    table->average_gfx_activity = 97;
    table->average_umc_activity = 38;
    table->current_uclk = 1300;
    table->temperature_hotspot = hot ? 105 : 71;
    if (card->family == MI300) {
        table->current_socket_power = card->watts;
        for (int i = 0; i < 8; i++) table->current_gfxclks[i] = i % 2 ? 2100 : 2000;
        table->current_gfxclk = table->current_gfxclks[0];
        table->throttle_status = 0;
#ifdef HAS_THROTTLE_COUNTERS
        table->accumulation_counter = 1000 * ++card->polls;
        table->ppt_residency_acc = 40 + (has_fault("smi-at-cap") ? 250 * card->polls : 0);
        table->socket_thm_residency_acc = hot ? 100 * card->polls : 0;
        table->vr_thm_residency_acc = table->prochot_residency_acc = 0;
#endif
    } else {
        table->average_socket_power = card->watts;
        table->current_gfxclk = 1700;
        table->temperature_edge = 55;
        table->indep_throttle_status = (has_fault("smi-at-cap") ? POWER_BIT : 0) |
                                       (hot || card->family == RADEON ? HOTSPOT_BIT : 0);
    }
    if (card->family == APU) table->average_umc_activity = 0xffff;
    if (card->family == APU) table->temperature_hotspot = table->average_gfx_activity = 0xffff;
    return SUCCESS;
}

int amdsmi_get_power_cap_info(struct card *card, uint32_t sensor, amdsmi_power_cap_info_t *info) {
    ENTER("smi-no-cap");
    if (card->family == APU) return NOT_SUPPORTED;
    *info = (amdsmi_power_cap_info_t){.power_cap = card->cap_watts * 1000000ull};
    return SUCCESS;
}

int amdsmi_get_energy_count(struct card *card, uint64_t *count, float *resolution, uint64_t *time) {
    ENTER("smi-no-table");
    if (card->family == APU) return NOT_SUPPORTED;
    *time = now_ns();
    *resolution = MICROJOULES_PER_COUNT;
    *count = card->family == RADEON ? 0 : *time / 1e3 * card->watts / MICROJOULES_PER_COUNT;
    if (has_fault("smi-stuck-counter")) *count = 65628;
    return SUCCESS;
}

int amdsmi_get_gpu_vram_usage(struct card *card, amdsmi_vram_usage_t *usage) {
    ENTER("smi-no-memory");
    *usage = (amdsmi_vram_usage_t){.vram_used = 3072, .vram_total = 65535};
    return SUCCESS;
}

/* One process with a model loaded, and one that has only opened the device. */
int amdsmi_get_gpu_process_list(struct card *card, uint32_t *count, amdsmi_proc_info_t *list) {
    ENTER("smi-no-processes");
    REQUIRE(now_ns() - card->processes_listed_ns >= 1000000000, "a second between process lists");
    card->processes_listed_ns = now_ns();
    *count = 2;
    list[0] = (amdsmi_proc_info_t){.pid = 4242, .memory_usage.vram_mem = 3ull << 30};
    list[1] = (amdsmi_proc_info_t){.pid = 4243, .memory_usage.vram_mem = 12288};
    return SUCCESS;
}
