from typing import Any

from django.conf import settings

from portal.commands import PortalCommand
from portal.data_folder import DataFolder
from portal.embedded.door import host_of
from portal.pool import whereabouts
from portal.refusals import Refusal
from portal.tls.contexts import OwnCertificate


class Command(PortalCommand):
    help = "Issues a certificate from the portal's own CA for nginx, good for 90 days."
    changing_options = ()

    def handle(self, **options: Any) -> None:
        hosts = list(dict.fromkeys(map(host_of, whereabouts.addresses())))
        if not hosts:
            raise Refusal("Set ROOST_PUBLIC_URL to the address that the certificate is for.")
        OwnCertificate(DataFolder(settings.ROOST_DATA), lambda: hosts).refresh()
        self.stdout.write(f"For {', '.join(hosts)}. Reload nginx, which reads it and its key from:")
        self.stdout.write(str(settings.ROOST_DATA / "server.pem"))
