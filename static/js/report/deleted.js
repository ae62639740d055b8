// Removes a deleted report from this device's outbox.
for (const { token, link } of await outbox.all()) {
  if (link === location.pathname) await outbox.forget(token);
}
