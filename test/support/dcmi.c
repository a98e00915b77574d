// A stand-in for Ascend's libdcmi.so, with the published signatures and event layout. It has eight one-chip cards.
// Told to be a `950`, it has only that chip's calls. It is steered through the folder $DCMI_STAND_IN; see dcmi.mjs.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CARDS = 8, FIRST_PHYSICAL_ID = 8, BAD_PARAMETER = -8001, INTERNAL_ERROR = -8005, NOT_SUPPORTED = -8255 };

struct filter {
  unsigned long long flags;
  unsigned code;
  unsigned char severity, module_type, reserved[32];
};

struct fault {
  unsigned code;
  unsigned short logic_id;
  unsigned char module[4], severity, assertion;
  int serial_numbers[2];
  unsigned long long raised_at;
  char description[256], extra[32], reserved[32];
};

struct event {
  int type;
  struct fault fault;
};

_Static_assert(sizeof(struct filter) == 48, "filter");
_Static_assert(offsetof(struct event, fault) == 8 && sizeof(struct fault) == 352, "event");
_Static_assert(offsetof(struct fault, severity) == 10 && offsetof(struct fault, description) == 32, "fault");

static void (*handler)(struct event *);
static int initialised;
// Held while an event is delivered, which deadlocks a caller that handles events on the thread that it calls from.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int told_to(const char *what) { return access(what, F_OK) == 0; }

static void misbehave_if_told(void) {
  if (told_to("crash")) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(SIGSEGV);
  }
  if (told_to("block")) for (;;) pause();
}

static void *deliver_events(void *events) {
  char line[400];
  while (fgets(line, sizeof line, events)) {
    struct event event;
    memset(&event, 0xAA, sizeof event);
    event.type = 0;
    struct fault *f = &event.fault;
    sscanf(line, "%hu %x %hhu %hhu %255[^\n]", &f->logic_id, &f->code, &f->severity, &f->assertion, f->description);
    pthread_mutex_lock(&lock);
    handler(&event);
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static int init(int as_950) {
  if (chdir(getenv("DCMI_STAND_IN")) != 0) return INTERNAL_ERROR;
  if (as_950 != told_to("950")) return NOT_SUPPORTED;
  dprintf(open("pids", O_WRONLY | O_APPEND | O_CREAT, 0644), "%d\n", getpid());
  dprintf(STDOUT_FILENO, "DrvMngGetConsoleLogLevel failed. (g_conLogLevel=3)\n");
  misbehave_if_told();
  initialised = !told_to("refuse");
  return initialised ? 0 : INTERNAL_ERROR;
}

int dcmi_init(void) { return init(0); }

int dcmiv2_init(void) { return init(1); }

static int list(int *count, int *cards, int capacity) {
  if (!initialised || capacity < CARDS) return BAD_PARAMETER;
  misbehave_if_told();
  pthread_mutex_lock(&lock);
  for (*count = 0; *count < CARDS; ++*count) cards[*count] = *count;
  pthread_mutex_unlock(&lock);
  return 0;
}

int dcmi_get_card_list(int *count, int *cards, int capacity) {
  if (told_to("950")) return NOT_SUPPORTED;
  int status = list(count, cards, capacity);
  if (told_to("lose-card")) cards[2] = -1;
  return status;
}

int dcmiv2_get_device_list(int *devices, int *count, int capacity) {
  return told_to("950") ? list(count, devices, capacity) : NOT_SUPPORTED;
}

int dcmi_get_device_num_in_card(int card, int *count) {
  *count = 1;
  return card < CARDS ? 0 : BAD_PARAMETER;
}

int dcmi_get_device_logic_id(int *logic, int card, int chip) {
  *logic = card;
  return chip == 0 ? 0 : BAD_PARAMETER;
}

int dcmi_get_device_phyid_from_logicid(unsigned logic, unsigned *physical) {
  *physical = FIRST_PHYSICAL_ID + logic;
  return 0;
}

int dcmi_get_device_health(int card, int chip, unsigned *health) {
  if (card == 1 && told_to("hang-chip")) for (;;) pause();
  *health = card == 0 && chip == 0 && told_to("critical") ? 3 : 0;
  return 0;
}

int dcmiv2_get_chip_phy_id_by_dev_id(int device, unsigned *physical) {
  return dcmi_get_device_phyid_from_logicid(device, physical);
}

int dcmiv2_get_device_health(int device, unsigned *health) { return dcmi_get_device_health(device, 0, health); }

static int subscribe(struct filter filter, void (*on_event)(struct event *)) {
  if (!initialised || handler || filter.flags != 0) return BAD_PARAMETER;
  handler = on_event;
  pthread_t thread;
  if (pthread_create(&thread, NULL, deliver_events, fopen("events", "r+")) != 0) return INTERNAL_ERROR;
  dprintf(open("subscribers", O_WRONLY | O_APPEND | O_CREAT, 0644), "%d\n", getpid());
  return 0;
}

int dcmi_subscribe_fault_event(int card, int chip, struct filter filter, void (*on_event)(struct event *)) {
  if (told_to("950")) return NOT_SUPPORTED;
  return card == -1 && chip == -1 ? subscribe(filter, on_event) : BAD_PARAMETER;
}

int dcmiv2_subscribe_fault_event(int device, struct filter filter, void (*on_event)(struct event *)) {
  if (!told_to("950")) return NOT_SUPPORTED;
  return device == -1 ? subscribe(filter, on_event) : BAD_PARAMETER;
}
