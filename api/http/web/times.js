// Times, in the server's zone, in which typed ones are read too. Each one says its offset.

let offsets;

/** If the browser does not know the zone, times are shown in UTC, and say so. */
export function useZone(timeZone) {
  try {
    offsets = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "shortOffset" });
  } catch {
    useZone("UTC");
  }
}

export function partsOf(time) {
  const instant = new Date(time), name = offsets.formatToParts(instant).find((part) => part.type === "timeZoneName").value;
  const [offset = "", sign, hours = 0, minutes = 0, seconds = 0] = /([+-])(\d+)(?::(\d+))?(?::(\d+))?/.exec(name) ?? [];
  const ms = (sign === "-" ? -1000 : 1000) * (hours * 3600 + minutes * 60 + Number(seconds));
  const [day, clock] = new Date(instant.getTime() + ms).toISOString().slice(0, -5).split("T");
  return { day, clock, zone: ms ? `UTC${offset}` : "UTC" };
}

export function when(time) {
  const { day, clock, zone } = partsOf(time);
  return clock === "00:00:00" ? `${day} ${zone}` : `${day} ${clock} ${zone}`;
}
